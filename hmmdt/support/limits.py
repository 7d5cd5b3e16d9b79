"""The sizes past which input is refused. docs/data.md lists them for users."""

UTTERANCE_SECONDS = 120  # for training; decoding and alignment take any length
PAUSE_SECONDS = 3600  # a longer --pause counts as this
LOWEST_RATE, HIGHEST_RATE = 2_000, 768_000  # sample rates, in Hz
WORDS = 2_000  # in the vocabulary of a whole-word model
STATES_PER_WORD = 100
STATES = 65_535  # in a model, because state numbers are stored in 16 bits
MIXTURES = 512  # Gaussians in one state
RIVALS = 100  # rival or n-best strings for one utterance
GRAMMAR_ARCS = 20_000  # words in a grammar once it is expanded
GRAMMAR_LINKS = 500_000  # in JSGF: the expanded parts, and the ways from one word to the next
TRELLIS_CELLS = 250_000_000  # frames times graph states, for one utterance
SYSTEMS = 500  # points in one sweep of settings
MODEL_BYTES = 2**31  # the unpacked size of a model file or other archive
FRAME_WIDTH = 4_096  # values in a frame of precomputed features
EXTERNAL_FRAMES = 30_000  # frames of precomputed features in one utterance
PHONES = 150  # distinct phones in a model
PHONE_WORDS = 5_000  # words in use at once in a phone model
OPEN_WORDS = 100_000  # words in the training text of an open model
LEXICON_LINES = 1_000_000
GUESSED_LETTERS = 50  # in a word whose pronunciation is guessed, or that the guesser learns from
RANGE_NUMBERS = 10_001  # in one range of a JSGF grammar
BIGRAMS = 200_000  # in an ARPA language model

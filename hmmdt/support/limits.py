"""The sizes past which input is refused. docs/data.md lists them for users."""

UTTERANCE_SECONDS = 120  # for training; decoding and alignment take any length
PAUSE_SECONDS = 3600  # a longer --pause counts as this
LOWEST_RATE, HIGHEST_RATE = 2_000, 768_000
WORDS = 2_000
STATES_PER_WORD = 100
STATES = 65_535  # state numbers are stored in 16 bits
MIXTURES = 512
RIVALS = 100
GRAMMAR_ARCS = 20_000
GRAMMAR_LINKS = 500_000  # in JSGF: the expanded parts, and the ways from one word to the next
TRELLIS_CELLS = 250_000_000  # frames times graph states, for one utterance
SYSTEMS = 500
MODEL_BYTES = 2**31
FRAME_WIDTH = 4_096  # values in a frame of features from elsewhere
EXTERNAL_FRAMES = 30_000  # in one utterance of them
PHONES = 150
PHONE_WORDS = 5_000  # in use at once, in a model of phones
LEXICON_LINES = 1_000_000
BIGRAMS = 200_000

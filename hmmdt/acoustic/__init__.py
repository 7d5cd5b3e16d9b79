"""The acoustic model, which says what words sound like, and the file that stores it.

`mixtures` holds each state's output density, and `lexicon` lists each word's states. `hmms` joins
them into the `AcousticModel` that training changes, using the sums in `statistics`. `model` adds
all else that decoding needs, and `model_file` saves and loads the result. `phones` builds words
from phone models, and `vocabulary` uses it to add new words to a model. `filler` makes a model of
other speech from a model's own states, and `boundary_model` is what refines the times of phones.
"""

"""From sound to the vectors that the models see.

A front end (`front_end`) turns sound into frames. There are three, and `choice` picks one:
`cepstra` computes MFCCs, `external` reads features made elsewhere, and `encoder` runs the network
in `whisper` with the weights that `pretrained` loads. Nothing above this folder knows which ran.

For training, `extraction` runs the front end over a corpus, `store` caches the frames, and
`corpora` serves them to an experiment. `synthesis` makes the noises that training adds. For
decoding, `streams` reads recordings of any length, which `segmenter` cuts up.

A `projection` and each speaker's transform are linear and cheap, so a `dataset` applies them
whenever a batch is needed.
"""

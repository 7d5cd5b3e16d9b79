"""From sound to the vectors that the models see.

A front end (`front_end`) turns sound into frames, which `store` caches. A `projection` and each
speaker's transform are linear and cheap, so a `dataset` applies them whenever a batch is needed.
Nothing above this folder knows which front end ran.
"""

"""Scenes: training data that sounds like what the recogniser will hear.

A scene is one segment of sound, as the segmenter would hand it to the front end. It holds some of
the user's words, other speech, knocks and pauses in a row, heard in some room through some
microphone. Scenes are mixed as mel energies, so a new one costs no FFT, and every frame keeps the
state and the word that it had in its recording.

1. `sources` holds the raw material: the aligned recordings, the user's talk, and noises.
2. `composition` puts that material in a row, and `any_words` does so for an open model.
3. `variation` lists the changes of voice, room and microphone.
4. `reels` runs the front end over the scenes, and serves them as datasets.
"""

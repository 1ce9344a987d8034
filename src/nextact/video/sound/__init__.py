"""Sound as a stream, from a video's track or a sound file. It needs the extra `sound`, not torch.

`decoding` gives samples on the picture's clock, `rows` says what they sound like, `extraction`
keeps the rows of a file, and `episodes` gives them to episodes.
"""

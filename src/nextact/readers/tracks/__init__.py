"""Where people are in a picture, from the files that trackers and annotation tools write.

`files` finds each recording's file. `cvat` and `box_tables` read one into `Tracks`, whose numbers
are still the file's own; `placing` turns them into seconds and shares of the picture.
"""

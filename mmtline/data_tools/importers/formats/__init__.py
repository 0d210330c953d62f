"""One reader for each label format. A reader converts one file to `LabelRecord`s and opens no photo."""

"""From a flight's files to stored detections: the models, photo quality, camera metadata and the result store."""

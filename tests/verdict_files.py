"""Verdicts files for the flights of flights.py, written without the page."""

import json

from flights import STATES

from mmtline.utils.files import compute_sha256


def create_verdict(x, verdict="confirmed", label="lost", time=1, **fields):
    """Return a verdict on the 20 px bolt whose left edge is at `x`."""
    return dict(id=f"{x}-{time}", box=[x, 50, x + 20, 70], verdict=verdict, label=label, time=time, defect="") | fields


def write_verdicts(path, photos, version=2, follow_ups=()):
    """Write a verdicts file and return its path. `photos` maps file names below `path.parent/flight` to verdicts."""
    entries = [
        dict(
            file_name=file_name,
            sha256=compute_sha256(path.parent / "flight" / file_name),
            tower="",
            verdicts=[
                {key: value for key, value in verdict.items() if version > 1 or key != "id"} for verdict in verdicts
            ],
            reviewed=False,
            reviewed_time=0,
            accepted=[],
        )
        for file_name, verdicts in photos.items()
    ]
    content = dict(format="mmtline-verdicts", version=version, photos_root="flight", bolt_labels=STATES, photos=entries)
    if version > 1:
        content |= dict(defect_labels=["lost", "broken"], follow_ups=list(follow_ups))
    path.write_text(json.dumps(content))
    return path

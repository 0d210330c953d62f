"""Dynamic ATSS on the stock Swin-T: CIE-JHR without either of its modules."""

_base_ = ["../_base_/dynamic_atss_swin.py", "../_base_/whole_photos.py"]

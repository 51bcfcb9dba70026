"""Verification: a served model's text is compared with that of a second, independent reader, which is PP-OCR."""

"""Execute one lesson from a folder of plain files. A batch job starts at `__main__`, a local one at `forkserver`.

Three processes take part. The `supervisor` outlives the others, and ends all that they started. Its child (`execute`)
calls papermill with our engine. The kernel runs the cells, made strict by `in_kernel`.
"""

"""Local maps: the closed form on patches, once for each kind of patch.

A batch has the shape ``(samples, *lengths, channels)``, in single precision.
"""

"""The CHMRF as Wu, Hu and Ji (2017) solve it: Algorithms 1 to 3, and their neighbourhood systems."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Clearwell takes messy tables, cleans and checks them in phases, and loads them whole, once.

The public names are listed in `__init__.pyi`. A program pays to import only those that it uses.
"""

import logging

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

logging.getLogger(__name__).addHandler(logging.NullHandler())

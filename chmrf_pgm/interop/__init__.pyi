from .uai import read_uai

__all__ = ["read_uai"]

from hedgerow_plugins.clipping.bounds import row_lengths

__all__ = ["row_lengths"]

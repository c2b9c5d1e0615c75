from hedgerow_plugins.clipping.users import sample_users as toss

__all__ = ["toss"]

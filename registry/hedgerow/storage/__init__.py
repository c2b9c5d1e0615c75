"""What hedgerow keeps on disk: the model file, its checks, and the journal of releases."""

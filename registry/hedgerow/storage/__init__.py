"""What hedgerow keeps on disk: the model file, its checks and its migration."""

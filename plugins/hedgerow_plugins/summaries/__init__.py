"""Private estimates of the facts that training starts from: the users, their weights and their target."""

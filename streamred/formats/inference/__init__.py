"""What a file's rows and columns mean, where the user has not said."""

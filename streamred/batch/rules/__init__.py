"""Decision rules: finding them, applying them and storing them."""

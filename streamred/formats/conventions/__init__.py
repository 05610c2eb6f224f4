"""What other tools' files say of their own tables."""

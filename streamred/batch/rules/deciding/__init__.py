"""The few values of an object that decide its class, from which a certain rule is made."""

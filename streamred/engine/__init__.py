"""The maintained reduct. Nothing here touches a file, a clock or a network."""

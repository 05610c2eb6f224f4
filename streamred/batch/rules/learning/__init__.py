"""Few, wide and nearly certain rules, by weighted covering."""

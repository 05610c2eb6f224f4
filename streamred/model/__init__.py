"""What every part passes around: groups of objects, schemas, settings, results and errors."""

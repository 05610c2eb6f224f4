"""One table at run time: a source, a pipeline and a sink."""

"""`alpha: auto`: the scale at which the attributes that predict are a reduct, kept up to date."""

"""The arrays that a scanner fills: a row for each object, and one for each wanted field in it."""

# The columns of `objects`. Two objects with one SHAPE have the same names, nested in the same way.
# A DEPTH is exact only from MAX_NESTING on.
RECORD, POSITION, START, END, DEPTH, FIRST_FIELD, LAST_FIELD, SHAPE = range(8)
SLOT, VALUE_START, VALUE_END, LEVEL = range(4)  # the columns of `fields`
# The columns of `numbers`: a field's bounds, if the scanner has read them. If not, LOW is NaN.
LOW, HIGH = range(2)
MALFORMED, TOO_MANY = 1, 2  # a message's verdict; 0 is good
NOWHERE = -1

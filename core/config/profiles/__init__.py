"""The shipped lists of attributes for documents."""

"""The shipped packs' own tests, and the tables of the manual that are made from them."""

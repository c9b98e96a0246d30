
-- From 1.2.0: the changes that CREATE OR REPLACE cannot make.

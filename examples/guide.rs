//! Runs the code of the embedding guides as tests.

#![cfg_attr(doctest, doc = include_str!("../docs/embedding.md"))]
#![cfg_attr(doctest, doc = include_str!("../docs/builder.md"))]
#![cfg_attr(doctest, doc = include_str!("../docs/routines.md"))]

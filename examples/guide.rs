//! Runs the code of the embedding guide as tests.

#![cfg_attr(doctest, doc = include_str!("../docs/embedding.md"))]

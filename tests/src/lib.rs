//! File tests, whole programs and generated programs for coroc.

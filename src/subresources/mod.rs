//! An owner's children, by stamp.

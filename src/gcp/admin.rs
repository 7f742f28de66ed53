//! What Google's admin calls share: a pace, a deadline, and errors that say who was refused what.

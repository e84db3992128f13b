//! The engine on a graph that is written by hand.

"""Estimate contact rates from a shallow band: the network, its training and its use."""

"""Specifications of the samplers, one per module. None of them has a grid or a target.

A specification derives from `specification.Sampler` and declares its transition in one of the forms of
`transitions`. `gridmix.discretization` turns each form into a kernel.
"""

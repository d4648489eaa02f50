"""Corrections to Dynamo's graph, where AOTAutograd would otherwise part from eager."""

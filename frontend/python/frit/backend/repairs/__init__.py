"""Corrections to Dynamo's graph, where AOTAutograd would otherwise differ from eager."""

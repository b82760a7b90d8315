"""Saves the Vase with matte red blotches on about a third of it, as the .blend that the argument names."""

import sys

import bpy
from panoless.benchmark_gen.datablocks import add_node
from panoless.benchmark_gen.recipe import load_recipe
from panoless.benchmark_gen.stage import build_stage

INK_THRESHOLD = 0.56  # of the noise texture, which exceeds it on about a third of the surface

if __name__ == "__main__":
    vase = build_stage(load_recipe("vase"))
    tree = vase.active_material.node_tree
    metal = next(node for node in tree.nodes if node.type == "BSDF_PRINCIPLED")
    output = next(node for node in tree.nodes if node.type == "OUTPUT_MATERIAL")
    noise = add_node(tree, "ShaderNodeTexNoise", {"Scale": 6, "Detail": 0})
    inked = add_node(tree, "ShaderNodeMath", {0: noise.outputs[0], 1: INK_THRESHOLD}, operation="GREATER_THAN")
    ink = add_node(tree, "ShaderNodeBsdfDiffuse", {"Color": (0.7, 0.08, 0.05, 1)})
    mixed = add_node(tree, "ShaderNodeMixShader", dict(enumerate(n.outputs[0] for n in (inked, metal, ink))))
    tree.links.new(mixed.outputs[0], output.inputs[0])
    bpy.context.view_layer.objects.active = vase
    bpy.ops.wm.save_as_mainfile(filepath=sys.argv[1])

<?xml version="1.0"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="v_name" for="node" attr.name="name" attr.type="string"/>
<graph id="G" edgedefault="directed">
<node id="n0"><data key="v_name">a</data></node>
<node id="n1"><data key="v_name">b</data></node>
<node id="n2"><data key="v_name">c</data></node>
<node id="n3"><data key="v_name">d</data></node>
<edge source="n0" target="n3"></edge>
</graph></graphml>

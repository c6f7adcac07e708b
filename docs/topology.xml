<!-- An invented machine: eight V100s wired as a cube mesh, with a NIC on each NUMA node. -->
<system version="1">
  <cpu numaid="0" affinity="0000ffff">
    <pci busid="0000:10:00.0" class="0x060400" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:11:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="0" sm="70">
          <nvlink target="0000:12:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:31:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:32:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:51:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:12:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="1" sm="70">
          <nvlink target="0000:11:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:31:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:32:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:52:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:13:00.0" class="0x020700" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_0" dev="0" port="1" speed="100000"/></nic>
      </pci>
    </pci>
    <pci busid="0000:30:00.0" class="0x060400" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:31:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="2" sm="70">
          <nvlink target="0000:11:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:12:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:32:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:71:00.0" count="1" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:32:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="3" sm="70">
          <nvlink target="0000:11:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:12:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:31:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:72:00.0" count="1" tclass="0x030200"/>
        </gpu>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="1" affinity="ffff0000">
    <pci busid="0000:50:00.0" class="0x060400" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:51:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="4" sm="70">
          <nvlink target="0000:11:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:52:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:71:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:72:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:52:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="5" sm="70">
          <nvlink target="0000:12:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:51:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:71:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:72:00.0" count="1" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:53:00.0" class="0x020700" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_1" dev="1" port="1" speed="100000"/></nic>
      </pci>
    </pci>
    <pci busid="0000:70:00.0" class="0x060400" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:71:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="6" sm="70">
          <nvlink target="0000:31:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:51:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:52:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:72:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:72:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="7" sm="70">
          <nvlink target="0000:32:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:51:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:52:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:71:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
    </pci>
  </cpu>
</system>

/* The memory of a modest Cortex-M4, at the addresses of QEMU's board mps2-an386. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 256K
  RAM : ORIGIN = 0x20000000, LENGTH = 64K
}

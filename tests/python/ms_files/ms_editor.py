"""Changes fields of a .ms file in place. A table is its position, and a field is its number."""

import struct

NODES, TENSORS = 6, 7


class Editor:
    def __init__(self, path):
        self.bytes = bytearray(path.read_bytes())
        self.root = self.read("I", 0)

    def read(self, kind, position):
        return struct.unpack_from("<" + kind, self.bytes, position)[0]

    def slot(self, table, field):
        """Where the table's vtable has the field's offset."""
        vtable = table - self.read("i", table)
        assert 4 + 2 * field < self.read("H", vtable)
        return vtable + 4 + 2 * field

    def find(self, table, field):
        offset = self.read("H", self.slot(table, field))
        assert offset != 0
        return table + offset

    def follow(self, table, field):
        position = self.find(table, field)
        return position + self.read("I", position)

    def tables(self, table, field):
        start = self.follow(table, field)
        places = range(start + 4, start + 4 + 4 * self.read("I", start), 4)
        return [place + self.read("I", place) for place in places]

    def by_name(self, field, name_field):
        found = {}
        for table in self.tables(self.root, field):
            start = self.follow(table, name_field)
            found[self.bytes[start + 4 : start + 4 + self.read("I", start)].decode()] = table
        return found

    def nodes(self):
        return self.by_name(NODES, 0)

    def tensors(self):
        return self.by_name(TENSORS, 9)

    def fields(self, node):
        """The table of its primitive."""
        return self.follow(self.follow(node, 2), 1)

    def put(self, table, field, kind, value):
        struct.pack_into("<" + kind, self.bytes, self.find(table, field), value)

    def put_item(self, table, field, index, value):
        """In a list of 32-bit numbers. Item -1 is its length."""
        struct.pack_into("<i", self.bytes, self.follow(table, field) + 4 + 4 * index, value)

    def set_primitive(self, node, number):
        self.put(self.follow(node, 2), 0, "B", number)

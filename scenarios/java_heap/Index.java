/** Holds an index of that many megabytes in memory. */
public class Index {
    public static void main(String[] arguments) {
        byte[][] index = new byte[Integer.parseInt(arguments[0]) * 16][1 << 16];
        System.out.println("indexed " + index.length / 16 + " MB");
    }
}

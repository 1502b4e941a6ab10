// Prints its argument, a line of its input, and a root from a thread.
import java.util.Scanner;
import java.util.concurrent.CompletableFuture;

class Square {
    static int side() { return (int) Math.sqrt(16); }
}

public class Sample {
    public static void main(String[] args) {
        var root = CompletableFuture.supplyAsync(Square::side);
        System.out.println(args[0] + " " + new Scanner(System.in).nextLine() + " " + root.join());
    }
}

// Compiles one source file into a jar: java Build.java SOURCE JAR. It accepts what `java SOURCE` does: a file of any
// name, a #! line, and classes from the class path.
import com.sun.source.tree.*;
import com.sun.source.util.JavacTask;
import java.io.*;
import java.nio.file.*;
import java.util.*;
import java.util.jar.*;
import java.util.stream.Collectors;
import javax.tools.*;

class Build {
    public static void main(String[] args) throws IOException {
        Path source = Path.of(args[0]);
        String text = new String(Files.readAllBytes(source)).replaceFirst("^#!", "//");
        JavaFileObject file = new SimpleJavaFileObject(source.toUri(), JavaFileObject.Kind.SOURCE) {
            public CharSequence getCharContent(boolean ignoresErrors) {
                return text;
            }

            public boolean isNameCompatible(String name, Kind kind) {
                return kind == Kind.SOURCE && !name.endsWith("-info");
            }
        };

        Map<String, ByteArrayOutputStream> classes = new TreeMap<>();
        JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        JavaFileManager files = new ForwardingJavaFileManager<>(compiler.getStandardFileManager(null, null, null)) {
            public JavaFileObject getJavaFileForOutput(Location place, String name, JavaFileObject.Kind kind,
                                                       FileObject sibling) {
                return new SimpleJavaFileObject(source.toUri(), kind) {
                    public OutputStream openOutputStream() {
                        return classes.computeIfAbsent(name, ignored -> new ByteArrayOutputStream());
                    }
                };
            }
        };
        List<String> options = List.of("-proc:none", "-Xdiags:verbose");
        DiagnosticCollector<JavaFileObject> diagnostics = new DiagnosticCollector<>();
        JavacTask task = (JavacTask) compiler.getTask(null, files, diagnostics, options, null, List.of(file));
        String main = mainClassOf(task.parse().iterator().next());
        if (diagnostics.getDiagnostics().stream().noneMatch(one -> one.getKind() == Diagnostic.Kind.ERROR))
            task.generate();
        diagnostics.getDiagnostics().forEach(System.err::println);
        if (diagnostics.getDiagnostics().stream().anyMatch(one -> one.getKind() == Diagnostic.Kind.ERROR))
            fail("compilation failed");
        if (main == null)
            fail("no class declared in source file");

        Manifest manifest = new Manifest();
        manifest.getMainAttributes().putValue("Manifest-Version", "1.0");
        manifest.getMainAttributes().putValue("Main-Class", main);
        manifest.getMainAttributes().putValue("Class-Path",
            Arrays.stream(System.getProperty("java.class.path").split(":", -1))
                .map(entry -> Path.of(entry).toUri().toString()).collect(Collectors.joining(" ")));
        try (JarOutputStream jar = new JarOutputStream(new FileOutputStream(args[1]), manifest)) {
            for (String name : classes.keySet()) {
                jar.putNextEntry(new JarEntry(name.replace('.', '/') + ".class"));
                classes.get(name).writeTo(jar);
            }
        }
    }

    // The first class with a main method, or else the first class.
    static String mainClassOf(CompilationUnitTree unit) {
        String prefix = unit.getPackageName() == null ? "" : unit.getPackageName() + ".", first = null;
        for (Tree tree : unit.getTypeDecls()) {
            if (!(tree instanceof ClassTree))
                continue;
            String name = prefix + ((ClassTree) tree).getSimpleName();
            for (Tree member : ((ClassTree) tree).getMembers())
                if (member instanceof MethodTree && ((MethodTree) member).getName().contentEquals("main"))
                    return name;
            first = first == null ? name : first;
        }
        return first;
    }

    static void fail(String message) {
        System.err.println("error: " + message);
        System.exit(1);
    }
}

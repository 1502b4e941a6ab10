// Compiles one source file into a jar: java Build.java SOURCE JAR. It accepts what `java SOURCE` does: a file of any
// name, a #! line, and classes from the class path.
import com.sun.source.tree.CompilationUnitTree;
import com.sun.source.util.*;
import java.io.*;
import java.nio.file.*;
import java.util.*;
import java.util.function.Predicate;
import java.util.jar.*;
import java.util.stream.Collectors;
import javax.lang.model.element.*;
import javax.lang.model.type.*;
import javax.lang.model.util.*;
import javax.tools.*;

class Build {
    public static void main(String[] args) throws IOException {
        Path source = Path.of(args[0]);
        String text = withoutShebang(new String(Files.readAllBytes(source)));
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
        List<EntryPoint> entryPoints = new ArrayList<>();
        CompilationUnitTree unit = task.parse().iterator().next();
        if (!hasErrors(diagnostics))
            task.analyze();
        if (!hasErrors(diagnostics)) {
            List<TypeElement> types = ElementFilter.typesIn(unit.getTypeDecls().stream()
                .map(tree -> Trees.instance(task).getElement(TreePath.getPath(unit, tree)))
                .filter(Objects::nonNull).collect(Collectors.toList()));
            for (TypeElement type : types)
                findEntryPoints(type, type == types.get(0), task.getElements(), entryPoints);
            task.generate();
        }
        diagnostics.getDiagnostics().forEach(System.err::println);
        if (hasErrors(diagnostics))
            fail("compilation failed");
        String main = choose(entryPoints, source.getFileName().toString());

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

    static String withoutShebang(String text) {
        return text.startsWith("#!") ? "//" + text.substring(2) : text;
    }

    static boolean hasErrors(DiagnosticCollector<JavaFileObject> diagnostics) {
        return diagnostics.getDiagnostics().stream().anyMatch(one -> one.getKind() == Diagnostic.Kind.ERROR);
    }

    // A class that the launcher can start.
    static class EntryPoint {
        final String name, simpleName;
        final boolean isPublic, isTopLevel, isFirst, inherits;

        EntryPoint(TypeElement type, boolean isFirst, Elements elements) {
            this.isFirst = isFirst;
            inherits = ElementFilter.methodsIn(type.getEnclosedElements()).stream().noneMatch(Build::isMain);
            name = elements.getBinaryName(type).toString();
            simpleName = type.getSimpleName().toString();
            isTopLevel = !type.getNestingKind().isNested();
            isPublic = type.getModifiers().contains(Modifier.PUBLIC);
        }
    }

    static boolean isMain(ExecutableElement method) {
        if (!method.getSimpleName().contentEquals("main") || method.getReturnType().getKind() != TypeKind.VOID)
            return false;
        List<? extends VariableElement> parameters = method.getParameters();
        TypeMirror only = parameters.size() == 1 ? parameters.get(0).asType() : null;
        Element item = only instanceof ArrayType && ((ArrayType) only).getComponentType() instanceof DeclaredType
            ? ((DeclaredType) ((ArrayType) only).getComponentType()).asElement() : null;
        boolean takesStrings = item != null && item.toString().equals("java.lang.String");
        Set<Modifier> modifiers = method.getModifiers();
        if (Runtime.version().feature() >= 25)
            return (takesStrings || parameters.isEmpty()) && !modifiers.contains(Modifier.PRIVATE);
        return takesStrings && modifiers.containsAll(Set.of(Modifier.PUBLIC, Modifier.STATIC));
    }

    static void findEntryPoints(TypeElement type, boolean isFirst, Elements elements, List<EntryPoint> found) {
        if (ElementFilter.methodsIn(elements.getAllMembers(type)).stream().anyMatch(Build::isMain))
            found.add(new EntryPoint(type, isFirst, elements));
        for (TypeElement nested : ElementFilter.typesIn(type.getEnclosedElements()))
            findEntryPoints(nested, false, elements, found);
    }

    // Each rule narrows the choice, unless it would leave nothing. The last is that of `java SOURCE`.
    static String choose(List<EntryPoint> all, String fileName) {
        List<Predicate<EntryPoint>> rules = List.of(
            one -> one.isTopLevel, one -> fileName.equals(one.simpleName + ".java"), one -> one.isPublic,
            one -> one.simpleName.equals("Main"), one -> !one.inherits, one -> one.isFirst);
        List<EntryPoint> left = all;
        for (Predicate<EntryPoint> rule : rules)
            if (left.stream().anyMatch(rule))
                left = left.stream().filter(rule).collect(Collectors.toList());
        if (left.isEmpty())
            fail("no class has the method public static void main(String[])");
        if (left.size() > 1)
            fail("several classes have a main method: " + left.stream().map(one -> one.name).collect(Collectors.joining(", "))
                 + "; make only the one to run public, or name it Main or after the file");
        return left.get(0).name;
    }

    static void fail(String message) {
        System.err.println("error: " + message);
        System.exit(1);
    }
}

import java.io.FileOutputStream;
import java.util.jar.JarEntry;
import java.util.jar.JarOutputStream;
import javassist.CannotCompileException;
import javassist.ClassPool;
import javassist.CtClass;
import javassist.expr.ExprEditor;
import javassist.expr.MethodCall;

/**
 * Writes a jar with two of Beam's classes, changed where Beam has no setting. It goes first on the
 * class path. Javassist is one of Flink's dependencies.
 */
class Patch {
  static final ClassPool CLASSES = ClassPool.getDefault();
  static int rebound = 0;

  public static void main(String[] arguments) throws Exception {
    try (var jar = new JarOutputStream(new FileOutputStream(arguments[0]))) {
      for (CtClass changed : new CtClass[] {listenOnLoopback(), allowNoUpload()}) {
        jar.putNextEntry(new JarEntry(changed.getName().replace('.', '/') + ".class"));
        jar.write(changed.toBytecode());
      }
    }
  }

  /**
   * Beam's job, artifact and Fn API servers listen on every interface, whatever host they are
   * given, and a job can run any command.
   */
  static CtClass listenOnLoopback() throws Exception {
    CtClass factory =
        CLASSES.get("org.apache.beam.sdk.fn.server.ServerFactory$InetSocketAddressServerFactory");
    factory.instrument(
        new ExprEditor() {
          @Override
          public void edit(MethodCall call) throws CannotCompileException {
            if (call.getMethodName().equals("forPort")) {
              String address =
                  "new java.net.InetSocketAddress(java.net.InetAddress.getLoopbackAddress(), $1)";
              call.replace("$_ = " + call.getClassName() + ".forAddress(" + address + ");");
              rebound++;
            }
          }
        });
    if (rebound == 0) {
      throw new IllegalStateException("this version of Beam cannot be kept to loopback");
    }
    return factory;
  }

  /** The job server uploads its whole class path with each job, even to a cluster that has it. */
  static CtClass allowNoUpload() throws Exception {
    CtClass resources =
        CLASSES.get("org.apache.beam.sdk.util.construction.resources.PipelineResources");
    resources
        .getDeclaredMethod("detectClassPathResourcesToStage")
        .insertBefore(
            "if (Boolean.getBoolean(\"beamcell.clusterHasJars\")) return new java.util.ArrayList();");
    return resources;
  }
}
